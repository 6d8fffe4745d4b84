"""The files of DBCSR, the sparse matrix library of CP2K."""
