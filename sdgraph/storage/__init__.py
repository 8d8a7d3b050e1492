"""Where bytes are: mapped files, folders and buffers, and atomic output."""
