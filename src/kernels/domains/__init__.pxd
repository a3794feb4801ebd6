# A file for each domain, and what they share.
