/* Events, which tell whether queued work has ended. */
#include "runtime/device/context.h"

#include <stdlib.h>

struct tile_event {
    tile_device *device; /* holds a reference */
    void *handle;
};

tile_status tile_event_record(tile_device *device, void *stream, tile_event **event, tile_error *err)
{
    if (!event)
        return FAIL(err, TILE_EARG, "there is nowhere to put the event");
    *event = NULL;
    TRY(device_require_real(device, err));
    if (!device->memory || device->memory->capturing(device->backend, stream))
        return TILE_OK;
    tile_event *recorded = malloc(sizeof *recorded);
    if (!recorded)
        return FAIL_NO_MEMORY(err);
    tile_status status = device->memory->record_event(device->backend, stream, &recorded->handle, err);
    if (status != TILE_OK) {
        free(recorded);
        return status;
    }
    device->references++;
    recorded->device = device;
    *event = recorded;
    return TILE_OK;
}

int tile_event_done(const tile_event *event)
{
    return !event || event->device->memory->event_done(event->device->backend, event->handle);
}

void tile_event_free(tile_event *event)
{
    if (!event)
        return;
    event->device->memory->free_event(event->device->backend, event->handle);
    tile_device_close(event->device);
    free(event);
}
