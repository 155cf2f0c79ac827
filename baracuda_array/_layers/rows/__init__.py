"""What the ops share that reduce each row of an array and then map it."""
