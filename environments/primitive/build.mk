TARGETS += $(PREFIX)/bin/pqlab-primitive

$(PREFIX)/bin/pqlab-primitive: $(wildcard primitive/*.c) primitive/scheme.h | $(PREFIX)/bin
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) $(LDFLAGS) -Wl,-z,now -loqs -lcrypto
