"""What a request would change, by replaying the pool's last weeks."""
