TARGETS += $(PREFIX)/lib/ssh-account.so

$(PREFIX)/lib/ssh-account.so: ssh/account.c | $(PREFIX)/lib
	$(CC) $(CFLAGS) -shared -fPIC -o $@ $<
