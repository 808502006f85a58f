// Loads the plug-in that its argument names, and runs it.
#include <dlfcn.h>

#include <iostream>

int main(int count, char** arguments) {
    void* plug_in = count == 2 ? dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL) : nullptr;
    void* run = plug_in != nullptr ? dlsym(plug_in, "run_app") : nullptr;
    if (run != nullptr) return reinterpret_cast<int (*)()>(run)();
    std::cerr << (count == 2 ? dlerror() : "usage: quern-plug-in-host PLUG_IN") << '\n';
    return 1;
}
