"""What users see: tables and words in, text and pictures out."""
