libbase.so: base.o other.o
	$(CC) -shared -Wl,-soname,$@ -o $@ $^

%.o: %.c
	gcc -fPIC -c $<

install: libbase.so
	install -D -t "$(DESTDIR)$(PREFIX)/lib" libbase.so
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" base.h
