"""Our requests and notifications to the kernel, and the end of a carrier instance."""
