"""What is kept of the gate's decisions: the refusal log and the traffic tally."""
