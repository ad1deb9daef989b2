"""Local evidence that an output holds something that its input does not explain, or lacks it."""
