"""Dead letters, and the decoders that ship with streamrec."""
