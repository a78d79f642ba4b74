"""What pages and printed results are made of: numbers, charts, tables and command lines."""
