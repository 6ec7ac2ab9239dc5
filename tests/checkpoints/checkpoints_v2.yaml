{frame_tiny: {mmocc: 2, config: {model: {type: VideoDetector, size: &id012 !!python/tuple [32, 48],
        backbone_weights: null, visibility: {type: VisibilityHead, channels: 32, stride: 8}, detector: &id013 {
          type: FasterRCNN, data_preprocessor: {type: DetDataPreprocessor, mean: [123.675, 116.28,
              103.53], std: [58.395, 57.12, 57.375], bgr_to_rgb: true, pad_size_divisor: 8}, backbone: {
            type: ResNet, depth: 18, num_stages: 2, strides: !!python/tuple [1, 2], dilations: !!python/tuple [
              1, 1], out_indices: !!python/tuple [1], frozen_stages: -1, norm_eval: false, stem_channels: 16,
            base_channels: 16}, neck: {type: ChannelMapper, in_channels: [32], out_channels: 32, kernel_size: 1},
          rpn_head: {type: RPNHead, in_channels: 32, feat_channels: 32, anchor_generator: {type: AnchorGenerator,
              scales: [2.25, 4], ratios: [1.0], strides: &id001 [8]}, bbox_coder: {type: DeltaXYWHBBoxCoder,
              clip_border: false}, loss_cls: {type: CrossEntropyLoss, use_sigmoid: true}, loss_bbox: &id002 {
              type: L1Loss}}, roi_head: {type: StandardRoIHead, bbox_roi_extractor: {type: SingleRoIExtractor,
              roi_layer: {type: RoIAlign, output_size: 4, sampling_ratio: 1}, out_channels: 32, featmap_strides: *id001},
            bbox_head: {type: Shared2FCBBoxHead, in_channels: 32, fc_out_channels: 128, roi_feat_size: 4,
              num_classes: 1, reg_class_agnostic: true, bbox_coder: {type: DeltaXYWHBBoxCoder, target_stds: [
                  0.1, 0.1, 0.2, 0.2], clip_border: false}, loss_bbox: *id002}}, train_cfg: {rpn: {
              assigner: {type: IgnoringIoUAssigner, pos_iou_thr: 0.5, neg_iou_thr: 0.3, min_pos_iou: 0.2},
              sampler: {type: RandomSampler, num: 64, pos_fraction: 0.5, add_gt_as_proposals: false},
              allowed_border: -1, pos_weight: -1}, rpn_proposal: {nms_pre: 100, max_per_img: 32, nms: &id003 {
                type: nms, iou_threshold: 0.7}, min_bbox_size: 0}, rcnn: {assigner: {type: IgnoringIoUAssigner,
                pos_iou_thr: 0.5, neg_iou_thr: 0.5, match_low_quality: false}, sampler: {type: RandomSampler,
                num: 24, pos_fraction: 0.35}, pos_weight: -1}}, test_cfg: {rpn: {nms_pre: 300, max_per_img: 100,
              nms: *id003, min_bbox_size: 0}, rcnn: {score_thr: 0.001, nms: {type: nms, iou_threshold: 0.3},
              max_per_img: 100}}}}, custom_imports: &id014 {imports: [mmocc]}, default_scope: mmdet,
      data_root: null, validate: false, save_every: 500, train_dataloader: &id015 {num_workers: 0,
        sampler: {type: VIDSequenceSampler}, dataset: {type: ClipDataset}, batch_size: 1}, test_evaluator: &id016 {
        type: OccludedInstanceMetric}, randomness: &id017 {seed: 0}, env_cfg: &id018 {mp_cfg: {opencv_num_threads: 0},
        dist_cfg: {backend: nccl}}, default_hooks: &id019 {logger: {type: LoggerHook, interval: 50,
          interval_exp_name: 1000000000}}, log_processor: &id020 {window_size: 50, by_epoch: false},
      _augment: &id005 [&id004 {type: ClipFlip}], optim_wrapper: {type: OptimWrapper, optimizer: {
          type: AdamW, weight_decay: 0.01}, clip_grad: &id021 {max_norm: 1.25}}, stages: {frame: {
          steps: 1000, memory: false, stills: true, train_dataloader: {batch_size: 8, dataset: {pipeline: [
                *id004, {type: DropHidden}]}}, auto_scale_lr: &id022 {base_batch_size: 8}, optim_wrapper: {
            optimizer: {lr: 0.003}}, param_scheduler: [&id006 {type: LinearLR, start_factor: 0.05,
              end: 50, by_epoch: false}, {type: CosineAnnealingLR, begin: 50, eta_min_ratio: 0.05,
              by_epoch: false}]}, video: {steps: 1000, train_dataloader: {batch_size: 4, sampler: {
              clip_length: 5, stride: !!python/tuple [1, 2, 3]}, dataset: {pipeline: *id005}}, auto_scale_lr: {
            base_batch_size: 4}, optim_wrapper: {optimizer: {lr: 0.008}}, param_scheduler: &id023 [
            *id006, {type: CosineAnnealingLR, begin: 50, eta_min_ratio: 0.02, by_epoch: false}]}}},
    classes: &id025 !!python/tuple [nut, bolt], state_dict: {detector: &id026 {backbone: {conv1: {
            weight: torch.float32 16 3 7 7}, bn1: &id007 {weight: torch.float32 16, bias: torch.float32
              16, running_mean: torch.float32 16, running_var: torch.float32 16, num_batches_tracked: torch.int64},
          layer1: {'0': &id009 {conv1: &id008 {weight: torch.float32 16 16 3 3}, bn1: *id007, conv2: *id008,
              bn2: *id007}, '1': *id009}, layer2: {'0': {conv1: {weight: torch.float32 32 16 3 3},
              bn1: &id010 {weight: torch.float32 32, bias: torch.float32 32, running_mean: torch.float32
                  32, running_var: torch.float32 32, num_batches_tracked: torch.int64}, conv2: &id011 {
                weight: torch.float32 32 32 3 3}, bn2: *id010, downsample: {'0': {weight: torch.float32
                    32 16 1 1}, '1': *id010}}, '1': {conv1: *id011, bn1: *id010, conv2: *id011, bn2: *id010}}},
        neck: {convs: {'0': {conv: {weight: torch.float32 32 32 1 1, bias: torch.float32 32}}}}, rpn_head: {
          rpn_conv: &id034 {weight: torch.float32 32 32 3 3, bias: torch.float32 32}, rpn_cls: {weight: torch.float32
              2 32 1 1, bias: torch.float32 2}, rpn_reg: {weight: torch.float32 8 32 1 1, bias: torch.float32
              8}}, roi_head: {bbox_head: {fc_cls: {weight: torch.float32 3 128, bias: torch.float32
                3}, fc_reg: {weight: torch.float32 4 128, bias: torch.float32 4}, shared_fcs: {'0': &id035 {
                weight: torch.float32 128 512, bias: torch.float32 128}, '1': {weight: torch.float32
                  128 128, bias: torch.float32 128}}}}}, visibility: {is_trained: torch.bool, layers: {
          '1': {weight: torch.float32 288, bias: torch.float32 288}, '2': {weight: torch.float32 64
              288, bias: torch.float32 64}, '4': {weight: torch.float32 1 64, bias: torch.float32
              1}}}}, training: null}, kalman_tiny: {mmocc: 2, config: {model: {type: VideoDetector,
        size: *id012, backbone_weights: null, visibility: null, detector: *id013, tracker: {noise: 0.3,
          start_score: 0.5, keep_score: 0.5, gating_radius: 0.0, min_iou: 0.3, min_hits: 2, coast: true,
          damping: 0.0, hold: 1.0, decay: 0.9, lost_track_timeout: 30}}, custom_imports: *id014, default_scope: mmdet,
      data_root: null, validate: false, save_every: 500, train_dataloader: *id015, test_evaluator: *id016,
      randomness: *id017, env_cfg: *id018, default_hooks: *id019, log_processor: *id020, _flip: &id024 {
        type: ClipFlip, vertical: 0.5, backwards: 0.2}, optim_wrapper: &id027 {type: OptimWrapper,
        optimizer: &id044 {type: MuonAdamW, lr: 0.006, weight_decay: 0.01}, clip_grad: *id021}, stages: {
        frame: &id028 {steps: 1200, memory: false, stills: true, train_dataloader: {batch_size: 8,
            dataset: {pipeline: [*id004, {type: IgnoreFlagged}, {type: PasteCovers}, {type: ClipColour,
                  light: 0.15}, {type: DropHidden, visibility: 0.2}]}}, auto_scale_lr: *id022, param_scheduler: *id023},
        memory: {steps: 0, window: 8, save_every: 50, train_dataloader: &id029 {batch_size: 12, sampler: {
              clip_length: 64}, dataset: {pipeline: [{type: CompleteTracks}, *id024, {type: SyntheticOcclusion,
                  occluder_probability: 0.15, replace_probability: 0.35}, {type: ClipColour, light: 0.3,
                  tint: 0.2}]}}, auto_scale_lr: &id030 {base_batch_size: 12}, param_scheduler: &id031 [
            {type: LinearLR, start_factor: 0.2, end: 6, by_epoch: false}, {type: CosineAnnealingLR,
              begin: 6, eta_min_ratio: 0.02, by_epoch: false}], default_hooks: &id032 {logger: {interval: 10}},
          log_processor: &id033 {window_size: 10, mean_pattern: .*(loss|time|recall|grad_norm).*}}},
      _linking: {noise: 0.3, start_score: 0.5, keep_score: 0.5, gating_radius: 0.0, min_iou: 0.3,
        min_hits: 2}, _coasting: {coast: true, damping: 0.0, hold: 1.0, decay: 0.9, lost_track_timeout: 30}},
    classes: *id025, state_dict: {detector: *id026}, training: null}, permanence_tiny: {mmocc: 2,
    config: {model: &id036 {type: PermanenceDetector, size: *id012, backbone_weights: null, visibility: null,
        detector: *id013, memory: {type: ObjectMemory}}, custom_imports: *id014, default_scope: mmdet,
      data_root: null, validate: false, save_every: 500, train_dataloader: *id015, test_evaluator: *id016,
      randomness: *id017, env_cfg: *id018, default_hooks: *id019, log_processor: *id020, _flip: *id024,
      optim_wrapper: *id027, stages: &id037 {frame: *id028, memory: {steps: 700, window: 8, save_every: 50,
          train_dataloader: *id029, auto_scale_lr: *id030, param_scheduler: *id031, default_hooks: *id032,
          log_processor: *id033}}}, classes: *id025, state_dict: &id038 {detector: *id026, tracker: {
        motion_network: {log_sharpness: torch.float32 4 1, fine_conv: {weight: torch.float32 32 22
              3 3, bias: torch.float32 32}, middle_conv: {weight: torch.float32 32 32 2 2, bias: torch.float32
              32}, coarse_conv: *id034, context_embedding: *id035, state_projection: {weight: torch.float32
              32 128, bias: torch.float32 32}, decoder_conv: *id034, mask_head: {weight: torch.float32
              14 32 1 1, bias: torch.float32 14}, motion_embedding: {weight: torch.float32 128 131,
            bias: torch.float32 128}, norm: {weight: torch.float32 256, bias: torch.float32 256},
          gru: {weight_ih: torch.float32 384 256, weight_hh: torch.float32 384 128, bias_ih: torch.float32
              384, bias_hh: torch.float32 384}, forecast_head: {'0': {weight: torch.float32 128 256,
              bias: torch.float32 128}, '2': {weight: torch.float32 11 128, bias: torch.float32 11}},
          update_head: {'0': {weight: torch.float32 64 135, bias: torch.float32 64}, '2': {weight: torch.float32
                4 64, bias: torch.float32 4}}}}}, training: null}, unfinished: {mmocc: 2, config: {
      model: *id036, custom_imports: *id014, default_scope: mmdet, data_root: null, validate: false,
      save_every: 2, train_dataloader: *id015, test_evaluator: *id016, randomness: *id017, env_cfg: *id018,
      default_hooks: *id019, log_processor: *id020, _flip: *id024, optim_wrapper: *id027, stages: *id037},
    classes: *id025, state_dict: *id038, training: {step: 2, optimizer: {state: {47: {mean: torch.float32
              32 22 3 3, step: torch.float32}, 49: {mean: torch.float32 32 32 2 2, step: torch.float32},
          51: &id039 {mean: torch.float32 32 32 3 3, step: torch.float32}, 53: {mean: torch.float32
              128 512, step: torch.float32}, 55: {mean: torch.float32 32 128, step: torch.float32},
          57: *id039, 59: {mean: torch.float32 14 32 1 1, step: torch.float32}, 61: {mean: torch.float32
              128 131, step: torch.float32}, 65: {mean: torch.float32 384 256, step: torch.float32},
          66: {mean: torch.float32 384 128, step: torch.float32}, 69: {mean: torch.float32 128 256,
            step: torch.float32}, 71: {mean: torch.float32 11 128, step: torch.float32}, 73: {mean: torch.float32
              64 135, step: torch.float32}, 75: {mean: torch.float32 4 64, step: torch.float32}, 46: {
            step: torch.float32, exp_avg: torch.float32 4 1, exp_avg_sq: torch.float32 4 1}, 48: &id040 {
            step: torch.float32, exp_avg: torch.float32 32, exp_avg_sq: torch.float32 32}, 50: *id040,
          52: *id040, 54: &id041 {step: torch.float32, exp_avg: torch.float32 128, exp_avg_sq: torch.float32
              128}, 56: *id040, 58: *id040, 60: {step: torch.float32, exp_avg: torch.float32 14, exp_avg_sq: torch.float32
              14}, 62: *id041, 63: &id042 {step: torch.float32, exp_avg: torch.float32 256, exp_avg_sq: torch.float32
              256}, 64: *id042, 67: &id043 {step: torch.float32, exp_avg: torch.float32 384, exp_avg_sq: torch.float32
              384}, 68: *id043, 70: *id041, 72: {step: torch.float32, exp_avg: torch.float32 11, exp_avg_sq: torch.float32
              11}, 74: {step: torch.float32, exp_avg: torch.float32 64, exp_avg_sq: torch.float32
              64}, 76: {step: torch.float32, exp_avg: torch.float32 4, exp_avg_sq: torch.float32 4}},
        param_groups: [{lr: 0.00453, betas: !!python/tuple [0.9, 0.999], eps: 1.0e-08, weight_decay: 0.01,
            amsgrad: false, maximize: false, foreach: null, capturable: false, differentiable: false,
            fused: null, decoupled_weight_decay: true, initial_lr: 0.006, params: [0, 1, 2, 3, 4,
              5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
              28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48,
              49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69,
              70, 71, 72, 73, 74, 75, 76]}]}, schedulers: [{T_max: 3, eta_min: null, eta_min_ratio: 0.02,
          param_name: lr, begin: 1, end: 4, by_epoch: false, base_values: [0.006], last_step: 1, _global_step: 2,
          verbose: false, _last_value: [0.00453]}], recipe: {optim_wrapper.optimizer: *id044, param_scheduler: [
          {type: CosineAnnealingLR, begin: 1, eta_min_ratio: 0.02, by_epoch: false, end: 4}]}, stage: memory,
      plan: {frame: 4, memory: 4}}}}
