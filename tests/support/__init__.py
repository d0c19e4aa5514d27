"""What the tests share: the test programs, the drivers that they run on, and their known answers."""
