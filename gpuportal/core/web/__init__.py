"""What the pages of every app share: helpers for views and forms, and the middleware."""
