"""What on-call does to hardware: faults, draining and maintenance windows."""
