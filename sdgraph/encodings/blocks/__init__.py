"""ggml's quantised blocks, as GGUF and .fb files hold them."""
