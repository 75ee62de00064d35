# Raw bytes: the five-byte NOP that compilers pad with. Only the front end limits it.
.byte 0x0f, 0x1f, 0x44, 0x00, 0x00
