"""Opening a folder: as the videos in it, or as a published data set with its masks."""
