"""What batches and QA share: finding scans, and running a job for each."""
