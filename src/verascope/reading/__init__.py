"""What a reply says: by rule where it is only a verdict, else by a reader, unless a person has corrected it."""
