"""What a manager could move: hours that will lapse, to accounts that wait. Nothing here changes anything."""
