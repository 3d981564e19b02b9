"""A reader for each kind of file. Each gives what a person would see in it, and notes what it leaves out."""
