"""What users register: whole functions as operations, and distributions."""
