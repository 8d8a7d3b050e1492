"""What is known of operators, whatever their dialect."""
