"""Every method beside the fastest peer that is installed, on one thread."""
