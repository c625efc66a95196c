"""`jobrec serve`: live lists over HTTP, with a journal of the writes. It needs the extra `serve`."""
