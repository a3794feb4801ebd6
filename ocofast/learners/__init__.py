"""The learners. Each is a small class that checks its parameters and names a kernel's rule."""
