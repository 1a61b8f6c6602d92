"""Sites: the closed-form functions in which factors speak to exact solvers."""
