"""Sites that fuse into one exact solve, and the factors that adapt their sites around it."""
