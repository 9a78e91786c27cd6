# Only compiled modules use this one, through noise.pxd.
