"""What the rules of several frameworks share."""
