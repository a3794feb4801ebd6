# The loops that play a job.
