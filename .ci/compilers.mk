# Clang and the sanitizers.

.PHONY: test-clang test-avx512 test-sanitizers

EMULATED := -include $(CURDIR)/tests/emulated_avx512.h -Wno-psabi
SANITIZED := $(QUICK) -g1 -fno-wrapv -fsanitize=address,undefined -fno-sanitize-recover=all

# $(call on_each_isa,command,variables): run it once for each set that this processor and build have.
on_each_isa = for isa in $$($(2) $(TOOLS)/python -c \
		"from ocofast._compiled import engine; print(*engine.AVAILABLE_ISAS)" || echo none); \
	do echo $$isa && OCOFAST_ISA=$$isa $(2) $(TOOLS)/python $(1) || exit; done

$(OUT)/clang/built: PACKAGES = clang
$(OUT)/clang/built: SETTINGS = CC=clang LDSHARED="clang -shared"
test-clang: $(OUT)/clang/built $(VENV)/has-test
	cd $(<D) && $(call on_each_isa,$(PYTEST) $(abspath $(TESTS)),PYTHONPATH=$(<D))

$(OUT)/avx512/built: PACKAGES = libsimde-dev
$(OUT)/avx512/built: SETTINGS = OCOFAST_BUILD_ISAS=baseline OCOFAST_CFLAGS="$(SANITIZED) $(EMULATED)"
$(OUT)/avx512/built: tests/emulated_avx512.h
$(OUT)/sanitizers/built: SETTINGS = OCOFAST_CFLAGS="$(SANITIZED)"

# CPython frees little at exit, so leaks are left to the suite. Reports must bypass pytest's capture.
SANITIZING = PYTHONPATH=$(<D) ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$(foreach name,asan ubsan stdc++,$(shell gcc -print-file-name=lib$(name).so))"
sanitize-%: $(OUT)/%/built $(VENV)/has-test
	cd $(<D) && $(call on_each_isa,$(PYTEST) --capture=sys $(abspath $(TESTS)),$(SANITIZING))

test-avx512: sanitize-avx512
test-sanitizers: sanitize-sanitizers test-avx512
