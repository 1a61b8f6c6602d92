"""The graph that users build, and the frozen model that inference reads."""
