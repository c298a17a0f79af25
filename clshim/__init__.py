"""An advisor for pyopencl programs. Importing it patches nothing."""
