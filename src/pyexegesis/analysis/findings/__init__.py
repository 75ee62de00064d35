"""From judged records to findings: confirmed, set against a baseline, grouped and ranked."""
