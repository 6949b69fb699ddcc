"""What every app needs: users, the audit trail and notifications."""
