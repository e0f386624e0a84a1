"""What blend learns: each part's arrays, and how they are read and updated."""
