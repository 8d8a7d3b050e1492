"""Drawing one call of an nnvm.top op, and what MXNet's suite shares with that."""
