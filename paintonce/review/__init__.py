"""`paintonce review`: a live page for judging pictures. It is an ordinary client of the daemon."""
