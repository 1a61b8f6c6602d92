"""Every operation of the algebra on every type of belief. As a program, it writes docs/rules.md."""
