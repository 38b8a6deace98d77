"""One file for each job that joins the parts."""
