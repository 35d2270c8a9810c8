# Runs a model on an emulated Cortex-M4, installing what is missing first. Paths are absolute, or from this folder.
#
#   make -C examples/cortex-m                                 classify a boot with the example model, in int8
#   make -C examples/cortex-m MODEL=FILE [INPUT=FILE]         INPUT holds the raw bytes of each input; by default zeros

ROOT := ../..
BUILD ?= $(ROOT)/build/cortex-m
ifndef TENON
TENON := $(ROOT)/build/tenon
COMPILER_TO_BUILD := $(TENON)
endif

ifndef MODEL
MODEL := ../fashion/model.h5
MODEL_FLAGS := --preprocess yolo --calibration ../fashion/calibration --io-type uint8
INPUT ?= boot.gray
endif
OPTIMIZE ?= memory

CPU_FLAGS := -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16
# The C library's semihosting gives main.c the host's console and files. The model needs neither.
LINK_FLAGS := -T mps2.ld -nostartfiles --specs=rdimon.specs -Wl,--gc-sections

.PHONY: run firmware model
.NOTPARALLEL:

run: firmware
	@$(ROOT)/scripts/install-packages.sh qemu-system-arm
	qemu-system-arm -machine mps2-an386 -display none -semihosting -kernel "$(BUILD)/firmware.elf"

firmware: model
	@$(ROOT)/scripts/install-packages.sh gcc-arm-none-eabi libnewlib-arm-none-eabi
	arm-none-eabi-gcc $(CPU_FLAGS) -Os -Wall -Wextra -I"$(BUILD)" $(if $(INPUT),-DINPUT_FILE='"$(INPUT)"') \
	    main.c startup.c "$(BUILD)/model.c" $(LINK_FLAGS) -lm -o "$(BUILD)/firmware.elf"
	arm-none-eabi-size "$(BUILD)/firmware.elf"

model: $(COMPILER_TO_BUILD)
	@mkdir -p "$(BUILD)"
	"$(TENON)" emit-c "$(MODEL)" $(MODEL_FLAGS) --target cortex-m4 --optimize $(OPTIMIZE) -o "$(BUILD)"

$(ROOT)/build/tenon:
	$(MAKE) -C $(ROOT) all BUILD=build
