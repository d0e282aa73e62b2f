dist_man_MANS = man/tilec.1 man/tilerun.1 man/tile.3 man/tile.7
