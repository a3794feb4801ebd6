"""Users' data: tables, sparse matrices, labels and dates."""
