# Only compiled modules use this one, through functions.pxd.
