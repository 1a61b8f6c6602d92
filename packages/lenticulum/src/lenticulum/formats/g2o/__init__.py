"""g2o files: poses and landmarks, in the plane or in space, and the measurements between them."""
