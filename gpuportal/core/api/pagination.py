from rest_framework.pagination import CursorPagination


class NewestFirst(CursorPagination):
    """A cursor costs the same on any page, and skips nothing when rows arrive meanwhile."""

    ordering = "-id"
    page_size = 100
    page_size_query_param = "limit"
    max_page_size = 1000
