/* The files that come with libtile. They are found from where it was loaded, so an installed tree can be moved. */
#ifndef TILE_RUNTIME_INSTALL_H
#define TILE_RUNTIME_INSTALL_H

const char *install_library_folder(void);
const char *install_plugin_path(void);

#endif
