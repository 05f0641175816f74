"""UniAM: universal domain adaptation by compressive attention matching, on patches."""
