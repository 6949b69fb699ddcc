from tests.listeners import channel, mailbox  # noqa: F401 (fixtures)
